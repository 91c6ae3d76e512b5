"""The durable record of what people were asked, and what they answered."""
