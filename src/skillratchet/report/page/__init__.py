"""The HTML report and the live page, with their templates, styles and scripts."""
