"""Arms on model servers: vLLM, SGLang, llama.cpp, Ollama, OpenAI-compatible and Anthropic."""
