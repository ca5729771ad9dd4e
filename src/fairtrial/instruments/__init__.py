"""The instruments. Each is one package, and `registry` lists them."""
