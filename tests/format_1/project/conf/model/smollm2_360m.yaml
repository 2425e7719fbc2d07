server: embedded
checkpoint:
  repo: HuggingFaceTB/SmolLM2-360M-Instruct
  commit: a10cc1512eabd3dde888204e902eca88bddb4951
  quantization: Q8_0
  files:
    model.safetensors: e6bffe7435d7ddc10fd3b9a9efd429dafbacb1cb17015fb5562664e7532bf86e
    config.json: 224f72354f10d617a359cc82ad15a3c96e866b9b2ffadb81997eeea9e88e22ee
    tokenizer.json: 9ca9acddb6525a194ec8ac7a87f24fbba7232a9a15ffa1af0c1224fcd888e47c
    tokenizer_config.json: 4ec77d44f62efeb38d7e044a1db318f6a939438425312dfa333b8382dbad98df
