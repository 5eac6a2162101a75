"""What a branch is trained to lower.

Each module but `weighted` is named as in the setting `loss`, and has `loss(parts, batch, rates)`. `rates` are
the attributes' shares of positives in training.
"""
