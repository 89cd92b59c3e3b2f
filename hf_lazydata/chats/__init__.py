"""Chats to ids, with a mask of the tokens that are to be learned."""
