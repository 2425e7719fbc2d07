kind: embedded
