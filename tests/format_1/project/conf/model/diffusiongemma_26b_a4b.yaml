server: omlx
id: diffusiongemma-26B-A4B-it-4bit
