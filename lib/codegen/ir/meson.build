ir_sources = files(
  'build.c',
  'clone.c',
  'layout.c',
  'ops.c',
  'print.c',
  'shared_layout.c',
  'verify.c',
  'verify_copies.c',
  'verify_roles.c',
  'verify_split.c',
  'verify_stages.c',
  'verify_waits.c',
)
