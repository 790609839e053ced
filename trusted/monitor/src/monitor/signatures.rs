//! The monitor's side of the checker: signed tokens wait their turn here, and good ones are remembered until they expire.

use std::{
    collections::{HashMap, VecDeque},
    os::fd::BorrowedFd,
    rc::Rc,
    time::{Duration, Instant},
};

use crate::{
    callers::{Claims, Credential, TokenHash, hash_of},
    child::Child,
    messages::{Checked, Grounds, Orders, Refusal},
    team::Team,
};

const MAX_REMEMBERED: usize = 4096;
/// It is more than the HTTP process has connections.
const MAX_WAITING: usize = 2048;
const TIME_TO_CHECK: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Signatures {
    checker: Option<Child>,
    /// Each a request's number and its token.
    waiting: VecDeque<(u64, String)>,
    /// When the checker was given the first of those.
    asked: Option<Instant>,
    good: HashMap<TokenHash, Credential>,
}

impl Signatures {
    pub fn remembered(&self, hash: &TokenHash) -> Option<Credential> {
        self.good.get(hash).filter(|credential| credential.is_good_for(Duration::ZERO)).cloned()
    }

    pub fn enqueue(&mut self, number: u64, token: String) -> Result<(), Refusal> {
        if self.waiting.len() == MAX_WAITING {
            return Err(Refusal::new(
                Grounds::Unavailable,
                "Too many new tokens are waiting to be checked.",
            ));
        }
        self.waiting.push_back((number, token));
        Ok(())
    }

    /// One that is being checked stays.
    pub fn withdraw(&mut self, number: u64) {
        let at = self.waiting.iter().position(|(own, _)| *own == number);
        if let Some(at) = at.filter(|&at| at > 0 || self.asked.is_none()) {
            self.waiting.remove(at);
        }
    }

    /// Gives an idle checker the next token. One is started when it is first needed.
    pub fn ask(&mut self, team: &Team) {
        let (None, Some((_, token))) = (self.asked, self.waiting.front()) else { return };
        self.checker.take_if(Child::has_ended);
        if let (None, Some(issuer)) = (&self.checker, &team.issuer) {
            self.checker =
                Child::start(&Orders::Checker(issuer.clone()), team.needs_landlock(), &[]).ok();
        }
        self.checker.take_if(|checker| checker.offer(token, &[]).is_err());
        self.asked = Some(Instant::now());
    }

    /// Only while an answer is awaited.
    pub fn channel(&self) -> Option<BorrowedFd<'_>> {
        self.asked.and(self.checker.as_ref()?.channel())
    }

    /// Whether the first token will get no answer. Its checker is then ended.
    pub fn gives_up(&mut self) -> bool {
        self.checker.take_if(|_| self.asked.is_some_and(|asked| asked.elapsed() > TIME_TO_CHECK));
        self.asked.is_some() && self.checker.is_none()
    }

    /// The first request's number, and what its token is good for.
    pub fn answer(&mut self) -> Option<(u64, Result<Credential, Refusal>)> {
        self.asked = None;
        let (number, token) = self.waiting.pop_front()?;
        let Some(checked) =
            self.checker.as_ref().and_then(|checker| checker.receive::<Checked>().ok())
        else {
            self.checker = None;
            return Some((
                number,
                Err(Refusal::new(Grounds::Unavailable, "The token could not be checked.")),
            ));
        };
        let credential = checked.and_then(|json| {
            let claims: Claims = serde_json::from_str(&json).unwrap_or_default();
            let subject =
                claims.get("sub").and_then(|subject| subject.as_str()).unwrap_or_default();
            if !(1..=255).contains(&subject.len()) {
                return Err("The token needs a sub of 1 to 255 bytes.".into());
            }
            let credential = Some(Credential::Signed(Rc::new(claims)));
            credential
                .filter(|own| own.is_good_for(Duration::ZERO))
                .ok_or("The token has expired.".into())
        });
        if let Ok(credential) = &credential {
            if self.good.len() == MAX_REMEMBERED {
                self.good.clear();
            }
            self.good.insert(hash_of(&token), credential.clone());
        }
        Some((number, credential.map_err(|reason| Refusal::new(Grounds::Unknown, reason))))
    }

    /// For another issuer or other keys. The waiting tokens are checked under those.
    pub fn forget(&mut self) {
        *self = Self { waiting: std::mem::take(&mut self.waiting), ..Self::default() };
    }
}
