server: embedded
tfidf: true
