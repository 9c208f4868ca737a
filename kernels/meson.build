kernel_library = files(
  'attend.tile',
  'attention.tile',
  'attention_backward.tile',
  'cache.tile',
  'common.tile',
  'convolution.tile',
  'delta.tile',
  'embedding.tile',
  'experts.tile',
  'gate.tile',
  'gemv.tile',
  'ggml.tile',
  'linear.tile',
  'loss.tile',
  'mamba.tile',
  'norm.tile',
  'quantised.tile',
  'rope.tile',
  'sample.tile',
)

kernel_library_source = custom_target(
  'kernel-library',
  input: kernel_library,
  output: 'library.c',
  command: [find_program('embed.py'), '@OUTPUT@', '@INPUT@'],
)
