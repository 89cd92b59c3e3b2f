"""Chats to ids and masks: a record becomes messages, the template renders them, and the replies are located."""
