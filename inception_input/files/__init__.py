"""Small local files: writing them safely, and reading the text and tables that people save."""
