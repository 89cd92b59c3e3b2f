"""Text to ids and back: the reference, the fast engines, choosing between them, and cutting long documents."""
