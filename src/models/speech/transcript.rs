//! What was said and when, and the formats of subtitles.

/// All that was said in a recording.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Transcript {
    /// That of all segments.
    pub text: String,
    /// A code such as `en`. There is none if it was not given, and nothing was said.
    pub language: Option<String>,
    /// In their order.
    pub segments: Vec<Segment>,
    /// How much of the recording this covers.
    pub seconds: f64,
}

/// About a sentence.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Segment {
    /// In seconds.
    pub start: f64,
    /// In seconds.
    pub end: f64,
    /// With no space at its ends.
    pub text: String,
}

/// A kind of file for a transcript.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TranscriptFormat {
    /// A line for each segment.
    Text,
    /// SubRip subtitles.
    Srt,
    /// WebVTT subtitles.
    Vtt,
}

impl TranscriptFormat {
    /// What a file starts with.
    pub fn header(self) -> &'static str {
        if self == Self::Vtt { "WEBVTT\n\n" } else { "" }
    }

    /// The lines of a segment. The first has the `index` 0.
    pub fn entry(self, index: usize, Segment { start, end, text }: &Segment) -> String {
        let clock = |seconds: f64, point: char| {
            let ms = (seconds * 1e3).round() as u64;
            format!("{:02}:{:02}:{:02}{point}{:03}", ms / 3_600_000, ms / 60_000 % 60, ms / 1000 % 60, ms % 1000)
        };
        let span = |point| format!("{} --> {}", clock(*start, point), clock(*end, point));
        let line = text.replace(char::is_control, " ");
        match self {
            Self::Text => line + "\n",
            Self::Srt => format!("{}\n{}\n{}\n\n", index + 1, span(','), line.replace("-->", "→")),
            Self::Vtt => {
                format!("{}\n{}\n\n", span('.'), line.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"))
            }
        }
    }
}

impl Transcript {
    /// All of it as a file.
    pub fn formatted(&self, format: TranscriptFormat) -> String {
        let entries = self.segments.iter().enumerate().map(|(index, own)| format.entry(index, own));
        format.header().to_owned() + &String::from_iter(entries)
    }
}

#[test]
fn a_subtitle_cannot_break_out_of_its_cue() {
    let segments = vec![Segment { start: 59.9996, end: 3725.5, text: "a\n\n<b> --> c".into() }];
    let all = Transcript { segments, ..Transcript::default() };
    assert_eq!(all.formatted(TranscriptFormat::Srt), "1\n00:01:00,000 --> 01:02:05,500\na  <b> → c\n\n");
    let cue = "00:01:00.000 --> 01:02:05.500\na  &lt;b&gt; --&gt; c";
    assert_eq!(all.formatted(TranscriptFormat::Vtt), format!("WEBVTT\n\n{cue}\n\n"));
}
