cost_sources = files('count.c', 'lengths.c', 'widths.c')
