"""The tasks that tokenize documents and chats."""
