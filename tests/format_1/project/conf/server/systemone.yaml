kind: systemone
url: http://127.0.0.1:8080
key_env: BAKEOFF_API_KEY
