- id: ascgen-build-check
  name: generated code is current
  description: Fails if `ascgen build` would change the output of the files in [tool.ascgen].
  entry: ascgen build --static --check
  language: python
  # Any helper, setting or generated file may be the change, so all the kernels are built.
  pass_filenames: false
  always_run: true
