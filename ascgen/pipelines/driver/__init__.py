"""What the commands do with pipelines. It builds on `ascgen.driver`, which knows only an interface."""
