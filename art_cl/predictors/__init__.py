"""Any trained model, from any pipeline, as something that answers samples. torch is imported only if it needs it."""
