"""Documents to ids: the reference, the fast engines, choosing between them, and cutting long documents."""
