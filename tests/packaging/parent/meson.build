project('parent', 'c', default_options: ['c_std=c11'])

cutile = dependency('cutile', fallback: 'cutile')
executable('consumer', 'consumer.c', dependencies: cutile)
