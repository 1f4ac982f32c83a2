"""What `audit` and `update` share: a trained model, and the batch that it is offered."""
