server: omlx
id: gemma-4-26b-a4b-it-UD-MLX-4bit
