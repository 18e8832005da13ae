"""Other tools' result files and case files, one module for each format."""
