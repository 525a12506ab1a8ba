"""What happens inside a device: liquid crystal, mirrors and the sensor."""
