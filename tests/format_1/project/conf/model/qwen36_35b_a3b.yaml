server: omlx
id: qwen3.6-35b-a3b-ud-mlx-4bit
