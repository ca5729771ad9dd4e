"""One reader for each kind of file. Only `study.records` calls them."""
