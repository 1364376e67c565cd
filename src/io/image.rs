//! Pictures in host memory, from the files that cameras and editors save.

use std::fmt;
use std::sync::Arc;

use crate::error::{Error, Result};

/// A picture, upright and with 8 bits in a channel. Clones share its pixels.
#[derive(Clone)]
pub struct Image {
    size: [u32; 2],
    rgba: Arc<Vec<u8>>,
}

impl Image {
    /// Pixels of four bytes, row by row from the top.
    pub fn from_rgba(width: u32, height: u32, rgba: impl Into<Vec<u8>>) -> Result<Self> {
        let rgba = rgba.into();
        if rgba.is_empty() || u128::from(width) * u128::from(height) * 4 != rgba.len() as u128 {
            let reason = format!("{} bytes are not a picture of {width} × {height} RGBA pixels", rgba.len());
            return Err(Error::input("image", reason));
        }
        Ok(Self { size: [width, height], rgba: Arc::new(rgba) })
    }

    /// Its width and its height.
    pub fn size(&self) -> [u32; 2] {
        self.size
    }

    /// Its pixels, as [`from_rgba`](Self::from_rgba) takes them.
    pub fn rgba(&self) -> &[u8] {
        &self.rgba
    }
}

#[cfg(not(target_family = "wasm"))]
mod files {
    use std::io::{BufRead, BufReader, Cursor, Read, Seek};
    use std::path::Path;

    use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader};

    use super::{Error, Image, Result};

    /// More than any camera has. It keeps a small file from unpacking into all of the memory.
    const MOST_PIXELS: u64 = 250_000_000;

    impl Image {
        /// A JPEG, PNG, WebP, GIF, BMP or TIFF file, whatever its name. It is turned as its EXIF data says.
        pub fn open(path: impl AsRef<Path>) -> Result<Self> {
            let path = path.as_ref();
            let file = std::fs::File::open(path).map_err(|error| Error::file(path, error))?;
            decode(BufReader::new(file)).map_err(|error| Error::file(path, error))
        }

        /// Such a file that is in memory.
        pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
            decode(Cursor::new(bytes)).map_err(|error| Error::input("image", error.to_string()))
        }
    }

    /// Reads up to the marker at its end. The decoder would paint what is missing grey.
    fn jpeg_end(bytes: &mut impl BufRead) -> std::io::Result<()> {
        let mut marker = [0];
        loop {
            if marker != [0xff] {
                bytes.skip_until(0xff)?;
            }
            bytes.read_exact(&mut marker)?;
            match marker[0] {
                0xd9 => return Ok(()),
                // A segment has a length, and may hold a thumbnail with an end of its own.
                0xc0..=0xcf | 0xda..=0xfe => {
                    let mut len = [0; 2];
                    bytes.read_exact(&mut len)?;
                    let body = u64::from(u16::from_be_bytes(len).saturating_sub(2));
                    std::io::copy(&mut bytes.by_ref().take(body), &mut std::io::sink())?;
                }
                _ => {}
            }
        }
    }

    fn decode(bytes: impl BufRead + Seek) -> Result<Image, Box<dyn std::error::Error>> {
        let reader = ImageReader::new(bytes).with_guessed_format()?;
        let format = reader.format().ok_or("it is not a JPEG, PNG, WebP, GIF, BMP or TIFF image")?;
        let mut bytes = reader.into_inner();
        if format == ImageFormat::Jpeg {
            jpeg_end(&mut bytes).or(Err("it is cut short"))?;
            bytes.rewind()?;
        }
        let mut decoder = ImageReader::with_format(bytes, format).into_decoder()?;
        let ((width, height), orientation) = (decoder.dimensions(), decoder.orientation()?);
        if u64::from(width) * u64::from(height) > MOST_PIXELS {
            return Err(format!("its {width} × {height} pixels are past the limit of {MOST_PIXELS}").into());
        }
        let mut image = DynamicImage::from_decoder(decoder)?;
        image.apply_orientation(orientation);
        Ok(Image::from_rgba(image.width(), image.height(), image.into_rgba8().into_raw())?)
    }
}

impl fmt::Debug for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Image({} × {})", self.size[0], self.size[1])
    }
}
