"""The self-contained HTML report. It is internal: commands reach it through `--report`."""
