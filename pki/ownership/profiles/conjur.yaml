# The netrc file that holds the host's API key. Whose it is depends on the client.
version: 1
rules:
  - {path: $identity, private: true, optional: true}
