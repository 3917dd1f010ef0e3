"""What a trained model holds, its file format, and the shipped models."""
