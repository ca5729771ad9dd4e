"""One module a command. Each holds the function of that name that `import fairtrial` offers."""
