//! How a request to a server can fail, which decides whether it is made again.

/// Why a server did not do what it was asked. No message may hold a secret.
#[derive(Debug)]
pub enum Failure {
    /// It may pass. The chunk may or may not have been stored.
    Away(anyhow::Error),
    /// Nothing was stored, because the server will never accept some record of the chunk.
    Refused(anyhow::Error),
    /// It will not pass and no record is to blame, as with a wrong password.
    Fatal(anyhow::Error),
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        Self::Fatal(error)
    }
}

impl Failure {
    /// The cause, whatever its kind.
    pub fn cause(&self) -> &anyhow::Error {
        let (Self::Away(error) | Self::Refused(error) | Self::Fatal(error)) = self;
        error
    }

    /// Like [`Failure::cause`], by value.
    pub fn into_error(self) -> anyhow::Error {
        let (Self::Away(error) | Self::Refused(error) | Self::Fatal(error)) = self;
        error
    }

    /// The same kind of failure, with `context` before its cause.
    pub fn context(self, context: String) -> Self {
        match self {
            Self::Away(error) => Self::Away(error.context(context)),
            Self::Refused(error) => Self::Refused(error.context(context)),
            Self::Fatal(error) => Self::Fatal(error.context(context)),
        }
    }
}
