name: harbour
version: "1.0"
