subdir('machine')

codegen_dep = declare_dependency(include_directories: internal_includes)
