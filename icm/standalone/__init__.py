"""The bonuses for other people's trainers."""
