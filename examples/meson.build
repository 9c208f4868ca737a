quickstart = executable('quickstart', 'quickstart.c', dependencies: [cutile_dep, libm])
subdir('llm')
