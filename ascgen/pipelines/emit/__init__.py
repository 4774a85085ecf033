"""From pipelines to host code, through `templates/pipelines/`."""
