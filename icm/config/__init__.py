"""Typed, frozen settings: defaults, then a preset or file, then overrides."""

from icm.config.loading import SettingsDraft, load_settings, settings_to_yaml
from icm.config.settings import Component, Settings

__all__ = ["Component", "Settings", "SettingsDraft", "load_settings", "settings_to_yaml"]
