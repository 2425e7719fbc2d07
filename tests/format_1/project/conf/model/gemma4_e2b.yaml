server: omlx
id: gemma-4-E2B-it-UD-MLX-4bit
