failing_heap_dep = declare_dependency(
  sources: files('failing_heap.c'),
  include_directories: include_directories('.'),
  link_args: ['-Wl,--wrap=ct_heap_alloc', '-Wl,--wrap=ct_heap_free'],
)
