"""What a device is: contracts, datasheet specs, integer codecs and the real drivers."""
