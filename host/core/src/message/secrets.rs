//! Keeps passwords and keys out of messages.

/// What a server's answer might repeat, and no message may.
#[derive(Clone, Default)]
pub struct Secrets(Vec<String>);

impl Secrets {
    /// Hiding shorter text would garble messages, and the gaps would give it away.
    const SHORTEST: usize = 4;

    /// Hides `secret` from now on.
    pub fn add(&mut self, secret: &str) {
        if secret.len() >= Self::SHORTEST {
            self.0.push(secret.to_owned());
            self.0.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        }
    }

    /// `text` with stars in the place of each secret.
    pub fn hide(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, secret| text.replace(secret, "***"))
    }
}
