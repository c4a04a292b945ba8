description: Changes code and checks its work, with every tool of the profile.
