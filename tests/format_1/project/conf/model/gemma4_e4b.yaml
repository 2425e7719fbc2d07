server: omlx
id: gemma-4-E4B-it-UD-MLX-4bit
