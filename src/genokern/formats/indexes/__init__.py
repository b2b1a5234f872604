"""Files of k-mers: KFF counts and COBS indexes."""
