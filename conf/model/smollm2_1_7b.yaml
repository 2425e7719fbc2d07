server: embedded
checkpoint:
  repo: HuggingFaceTB/SmolLM2-1.7B-Instruct
  commit: 31b70e2e869a7173562077fd711b654946d38674
  quantization: Q4_0
  files:
    model.safetensors: f55217be716b6a997b97b9d8d7eb6fad02e00858f5010ec24f64603c3a98a0e8
    config.json: 994f50b16abb4ae00880baefe03c10260b5bd608d2bf586f7056ca05a534feea
    tokenizer.json: 9ca9acddb6525a194ec8ac7a87f24fbba7232a9a15ffa1af0c1224fcd888e47c
    tokenizer_config.json: 4ec77d44f62efeb38d7e044a1db318f6a939438425312dfa333b8382dbad98df
