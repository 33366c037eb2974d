"""Fine-tuning the encoder's last blocks on stored tokens: `judging` has the steps in order."""
