"""What the experimenter can do in an arm. Each intervention is one class."""
