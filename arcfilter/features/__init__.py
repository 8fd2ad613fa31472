"""Message in, hashed features out: the same for training and filtering."""
