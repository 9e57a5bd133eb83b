"""The reserved ids, which stored weights and data depend on. The tests state them apart."""

PAD, UNK, BOS, EOS = range(4)
