server: llamacpp
url: http://models.invalid
id: beta
